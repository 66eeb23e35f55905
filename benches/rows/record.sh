# shellcheck shell=bash disable=SC2154 # benches/task.sh sets the variables.
# shellcheck source=benches/task.sh
. "$checkout/benches/task.sh"
for round in $(rounds); do
    timed direct sh -e direct "$real/python"
    timed recording "${recording[@]}" --store "store-$round"
done
row "Record a task that installs $(sealift pins task/sealift.record | wc -l) packages and images" "$(seconds recording)" \
    "buildah alone $(seconds direct)" "$(ratio recording direct)× the time"
