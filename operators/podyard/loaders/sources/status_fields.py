"""The names of the fields in which an API or an exporter reports success or an error, after `normalize_name`."""

import re

ERROR = re.compile(r"(has|is)?(error|err|fault|exception|failure)s?(message|msg|code|description|text|string)?")
SUCCESS = re.compile(r"(is|was)?(ok|success|successful|succeeded)")
STATUS = re.compile(r"(http|response|result)?(status|code|statuscode)|stat|result")
_ERROR_DETAIL = re.compile(
    r"(request|trace|correlation|log)id|.*(message|msg|code)s?|detail(s)?|description|reason|title|type|instance|info"
    r"|hint|help|path|method|time(stamp)?|took|retry.*|(api)?version|jsonrpc|doc.*url|count|total"
)


def normalize_name(key: str) -> str:
    """Returns the same name for `has_more`, `hasMore` and `has-more`."""
    return re.sub(r"[^a-z]", "", key.lower())


def is_status_field(name: str) -> bool:
    """Whether a field with this normalized name is usual in an error document."""
    return any(words.fullmatch(name) for words in (ERROR, SUCCESS, STATUS, _ERROR_DETAIL))
