# shellcheck shell=sh
need_system dot:graphviz ethtool:ethtool dpkg-shlibdeps:dpkg-dev systemd-analyze:systemd
