# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# Debian's Maven brings real artifacts, in /usr/share/maven-repo. Its Gradle is too old to verify dependencies.
need_system mvn:maven javac:default-jdk-headless zip:zip
if [ ! -x "$tools/bin/gradle" ]; then
    command -v micromamba >/dev/null || { echo "The Maven tests get Gradle from conda-forge: put micromamba on PATH." >&2; exit 1; }
    micromamba create -q -y -p "$tools/gradle" -c conda-forge --no-deps gradle=9.3.1 >&2
    ln -sf ../gradle/bin/gradle "$tools/bin/gradle"
fi
