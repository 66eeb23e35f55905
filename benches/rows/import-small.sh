# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
for folder in $(seq 100); do noise_files "data/$folder" 1000 2000; done
files_manifest agents data
quietly "${build[@]}" agents.toml --out out
# Enough to put a file in each of a store's folders, which can then no longer be moved into place whole.
noise_files earlier 3000 100
files_manifest earlier earlier
quietly "${build[@]}" earlier.toml --out out-earlier
find data -type f -exec sha256sum {} + >sums
tar -cf peer.tar data sums
for round in $(rounds); do
    new_depot
    timed import "${import[@]}" out
    timed tar sh -c "mkdir $round && cd $round && tar -xf ../peer.tar && sha256sum --quiet -c sums && sync -f ."
    new_depot
    quietly "${import[@]}" out-earlier
    timed later "${import[@]}" out
done
row 'Import 100,000 small files' "$(seconds import)" "tar, sha256sum and sync $(seconds tar)" "$(ratio tar import)× as fast"
row 'The same, into a store that is in use' "$(seconds later)" "the same" "$(ratio tar later)× as fast"
