# shellcheck shell=sh
# For the channel's root page. That is measured as it is laid out, which takes a font.
need_system chromium:chromium chromedriver:chromium-driver usr/share/fonts/truetype/dejavu/DejaVuSans.ttf:fonts-dejavu-core
