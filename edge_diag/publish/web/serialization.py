"""Request validation and JSON responses."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from edge_diag.errors import UserError

JsonObject = dict[str, Any]
Timestamp = Annotated[float, Field(ge=0, le=2e11)]
"""Unix time in seconds."""
ShortText = Annotated[str, Field(max_length=200)]


class RequestModel(BaseModel):
    """Base class of query and body schemas. Unknown keys and non-finite numbers are invalid."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class TimeRange(RequestModel):
    start_s: Timestamp
    end_s: Timestamp


ModelT = TypeVar("ModelT", bound=RequestModel)


def parse_query(request: web.Request, schema: type[ModelT]) -> ModelT:
    """Validate the query string against `schema`, or raise `UserError`."""
    try:
        return schema.model_validate(dict(request.query))
    except ValidationError as error:
        raise _convert_validation_error(error) from None


async def parse_body(request: web.Request, schema: type[ModelT]) -> ModelT:
    """Validate the JSON body against `schema` without type coercion, or raise `UserError`."""
    try:
        return schema.model_validate_json(await request.read(), strict=True)
    except ValidationError as error:
        raise _convert_validation_error(error) from None


def encode_json(data: object) -> bytes:
    """Encode `data` as JSON, with `null` for NaN and infinity."""
    return to_json(data, inf_nan_mode="null")


def make_json_response(data: Mapping[str, object] | None = None, status: int = 200) -> web.Response:
    body = encode_json(data or {})
    return web.Response(body=body, status=status, content_type="application/json")


def make_error_response(status: int, message: str, **details: object) -> web.Response:
    # `message` may quote a lone surrogate from the request, which JSON cannot encode.
    encodable_message = message.encode(errors="replace").decode()
    return make_json_response({"error": encodable_message} | details, status)


def _convert_validation_error(error: ValidationError) -> UserError:
    first_error = error.errors(include_url=False)[0]
    location = ".".join(map(str, first_error["loc"]))[:80] or "Invalid request"
    return UserError(f"{location}: {first_error['msg']}.")
