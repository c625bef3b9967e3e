from podyard.settings.base import Section


class Pipelines(Section):
    pass


class TeamAlerts(Section):
    pass
