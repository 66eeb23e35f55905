# shellcheck shell=bash disable=SC2154 # benches/libraries.sh sets the variables.
# 100,000 npm packages against 25,000 advisories, of which a tenth name one of them.
# shellcheck source=benches/libraries.sh
. "$checkout/benches/libraries.sh"
mkdir up
# shellcheck disable=SC2016 # nginx expands it.
start_nginx 9000 'root up; index index.json; try_files $uri $uri/index.json =404;'
generate npm up "$upstream" packages=10000 versions=10
find up -mindepth 2 -maxdepth 2 -name index.json | cut -d/ -f2 | sort >names.txt
printf 'channel = "large"\n[npm]\nupstream = "%s"\n[npm.library]\nnames = %s\nversions = "all"\n' \
    "$upstream" "$(jq -Rnc '[inputs]' names.txt)" >large.toml
quietly "${build[@]}" large.toml --out out

mkdir records
{ awk 'NR % 4 == 0' names.txt && seq -f 'absent%.0f' 22500; } | jq -Rc '{
    id: "TEST-\(input_line_number)", modified: "2026-01-01T00:00:00Z", summary: "A fault", details: ("Words. " * 150),
    affected: [{package: {ecosystem: "npm", name: .}, ranges: [{type: "SEMVER", events: [{introduced: "1.2.0"}, {fixed: "1.6.0"}]}]}]
}' | split -l 1 -d -a 5 --additional-suffix .json - records/
mkdir -p osv-scanner/npm
zip -qj osv-scanner/npm/all.zip -r records
printf '[advisories]\nfrom = ["osv-scanner/npm/all.zip"]\n' >>large.toml
for _ in $(rounds); do
    timed match sealift lock large.toml --store builder --upgrade-advisories
done
timed renew "${build[@]}" large.toml --since 1 --out delta
for _ in $(rounds); do
    timed scan sealift scan large --store builder --json
done
[[ $(jq -c '[.covered[0].packages, (.findings | length)]' log) == '[100000,10000]' ]]

# osv-scanner takes many minutes for all, so it gets a tenth.
sealift sbom large --store builder | jq '.components |= .[:10000]' >tenth.cdx.json
expected=$(jq -r '.findings[].package' log | grep -cFxf <(jq -r '.components[].purl' tenth.cdx.json))
# It exits 1 when it finds something.
# shellcheck disable=SC2016 # The inner shell expands it.
OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY=$PWD timed peer sh -c \
    'osv-scanner scan source --offline --format json --output peer.json -L tenth.cdx.json; [ $? = 1 ]'
[[ $(jq '[.results[].packages[].vulnerabilities[]] | length' peer.json) == "$expected" ]]
row 'Match 100,000 packages with 25,000 advisories' "$(figure match)" "osv-scanner, for 10,000 of them, $(figure peer)" ''
row 'Build the renewal that has those 10,000 findings' "$(figure renew)" '' ''
row 'List them' "$(figure scan)" '' ''
