from podyard.settings.base import Section


class Monitoring(Section):
    pass
