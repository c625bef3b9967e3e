from podyard.settings.base import Section


class Login(Section):
    pass
