# shellcheck shell=sh
# Enough to make a small signed archive, and to solve against it.
need_system apt-get:apt dpkg-deb:dpkg gpg:gpg gpg-agent:gpg-agent gpgv:gpgv
