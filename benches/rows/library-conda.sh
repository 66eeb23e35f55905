# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# shellcheck source=benches/libraries.sh
. "$checkout/benches/libraries.sh"
generate conda up/conda-forge "$upstream" packages=100000 versions=10
start_nginx 9000 'root up;'
printf 'channel = "whole"\n[conda]\nupstream = "%s"\n[conda.library]\nnames = ["*"]\nversions = "all"\n' "$upstream/conda-forge" >whole.toml
timed lock sealift lock whole.toml --store builder
timed build "${build[@]}" whole.toml --locked --out out
rm -rf up builder
new_depot
quietly "${import[@]}" out
start_depot 8080
carried whole.lock >all
draw 5 <all | install_each whole 'micromamba create -qyp "$HOME/env-$name" "$name==$version"; test -e "$HOME/env-$name/$name"'
row "Lock a conda channel of $(wc -l <all) records" "$(figure lock)" "its build $(figure build)" 'micromamba installs 5 that were drawn'
