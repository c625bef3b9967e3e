"""The names of the fields in which an API or an exporter reports how a call went."""

import re

ERROR = re.compile(r"(has|is)?(error|err|fault|exception|failure)s?(message|msg|code|description|text|string)?")
SUCCESS = re.compile(r"(is|was)?(ok|success|successful|succeeded)")
STATUS = re.compile(r"(http|response|result)?(status|code|statuscode)|stat|result")
_ABOUT_THE_CALL = re.compile(
    r"(request|trace|correlation|log)id|.*(message|msg|code)s?|detail(s)?|description|reason|title|type|instance|info"
    r"|hint|help|path|method|time(stamp)?|took|retry.*|(api)?version|jsonrpc|doc.*url|count|total"
)


def plain_name(key: str) -> str:
    """The same for `has_more`, `hasMore` and `has-more`."""
    return re.sub(r"[^a-z]", "", key.lower())


def is_about_the_call(name: str) -> bool:
    """Whether a field with this plain name is usual in an error document."""
    return any(words.fullmatch(name) for words in (ERROR, SUCCESS, STATUS, _ABOUT_THE_CALL))
