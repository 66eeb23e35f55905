# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# The large size has one round.
# shellcheck source=benches/registries.sh
. "$checkout/benches/registries.sh"
size=1000000
publish tenth packages=$((size / 100))
publish "whole-$size" packages=$((size / 10))
tenth build-tenth sealift build --keys keys tenth.toml --out tenth-out
timed "build-$size" "${build[@]}" "whole-$size.toml" --out out
rm -rf "up/whole-$size/crates"
tenth build-tenth sealift build --keys keys tenth.toml --out tenth-out
row 'Build 1,000,000 files' "$(figure "build-$size")" "100,000 $(figure build-tenth)" "$(ratio "build-$size" build-tenth)× the time"

publish "whole-$size" packages=$((size / 10)) updated=1000
timed update "${build[@]}" "whole-$size.toml" --upgrade --since 1 --out delta
own=$(cat "up/whole-$size"/crates/*/1.10.0.crate | wc -c)
row 'Update 1,000 packages among those' "$(figure update)" "the first build $(seconds "build-$size")" \
    "$(percent update "build-$size") of its time; the delta is their bytes and $(calc %.1f "($(cat delta/* | wc -c) - $own) / 2^20") MiB"
rm -rf builder
new_depot
quietly "${import[@]}" out
quietly "${import[@]}" delta
start_depot 8080
carried "whole-$size.lock" >all
{ draw 20 <all && grep ' 1.10.0$' all | draw 5; } | with_cargo "whole-$size"
