#!/bin/sh
set -eu
mkdir -p /home/loader/mail/new && cp -L /files/inbox/* /home/loader/mail/new && chown -R loader /home/loader
cat >/etc/dovecot/dovecot.conf <<CONFIG
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
log_path = /dev/stderr
protocols = imap
listen = *
ssl = required
ssl_server_cert_file = /passwords/tls.crt
ssl_server_key_file = /passwords/tls.key
mail_driver = maildir
mail_path = /home/loader/mail
passdb static {
  password = $(cat /passwords/mailbox)
}
userdb passwd {
}
CONFIG
exec dovecot -F
