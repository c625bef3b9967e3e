"""The programs that install and maintain a release: the setup Job, backup, restore, key rotation and the doctor."""
