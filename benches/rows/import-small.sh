# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
for folder in $(seq 100); do noise_files "data/$folder" 1000 2000; done
files_manifest agents data
quietly "${build[@]}" agents.toml --out out
find data -type f -exec sha256sum {} + >sums
tar -cf peer.tar data sums
for round in $(rounds); do
    new_depot
    timed import "${import[@]}" out
    timed tar sh -c "mkdir $round && cd $round && tar -xf ../peer.tar && sha256sum --quiet -c sums && sync -f ."
done
row 'Import 100,000 small files' "$(seconds import)" "tar, sha256sum and sync $(seconds tar)" "$(ratio tar import)× as fast"
