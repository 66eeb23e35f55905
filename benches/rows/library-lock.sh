# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# The large size has one round.
# shellcheck source=benches/registries.sh
. "$checkout/benches/registries.sh"
size=5000000
publish tenth packages=$((size / 100)) with-files=100
publish "listed-$size" packages=$((size / 10)) with-files=100
tenth lock-tenth sealift lock tenth.toml
timed "lock-$size" sealift lock "listed-$size.toml" --store builder
tenth lock-tenth sealift lock tenth.toml
[[ $(grep -c '^{"library"' "listed-$size.lock") == "$size" ]]
# Only the first crates have files, and a library of those is a part of the large one.
manifest part "listed-$size" "$(basename -a "up/listed-$size"/crates/* | jq -Rnc '[inputs]')"
quietly "${build[@]}" part.toml --out out-part
is_part_of part.lock "listed-$size.lock"
new_depot
quietly "${import[@]}" out-part
start_depot 8080
carried part.lock | draw 20 | with_cargo part
row 'Lock 5,000,000 files' "$(figure "lock-$size")" "500,000 $(figure lock-tenth)" "$(ratio "lock-$size" lock-tenth)× the time"
