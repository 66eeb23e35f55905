# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
noise_files data 8 $((256 << 20))
files_manifest agents data
quietly "${build[@]}" agents.toml --out out
rm -r builder
for _ in $(rounds); do
    rm -rf depot copy
    new_depot
    timed import "${import[@]}" out
    timed hash openssl dgst -sha256 data/*
    timed copy sh -c 'cp -r --reflink=never data copy && sync -f copy'
done
slower=$(calc %s "$(median hash) > $(median copy) ? \"hash\" : \"copy\"")
row 'Import 2 GiB of large files' "$(seconds import)" "openssl dgst $(seconds hash), cp and sync $(seconds copy)" "$(ratio import "$slower")× the slower's time"
