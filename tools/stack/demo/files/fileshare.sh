#!/bin/sh
set -eu
mkdir -p /share /run/samba && cp -rL /files/share/. /share
cat >/etc/samba/smb.conf <<CONFIG
[global]
server role = standalone server
load printers = no
[files]
path = /share
read only = no
force user = root
CONFIG
password=$(cat /passwords/fileshare)
printf '%s\n' "$password" "$password" | smbpasswd -s -a loader
exec smbd --foreground --no-process-group --debug-stdout
