from podyard.settings.base import Section


class Dags(Section):
    pass
