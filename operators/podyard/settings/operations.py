from podyard.settings.base import Section


class Retention(Section):
    pass


class Backups(Section):
    pass
