"""The routes of the marking service, and their OpenAPI spec."""

import logging
from http import HTTPStatus
from typing import Any, Literal

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from watershed.errors import TransientError, WatershedError
from watershed.marking.document_registry import WithdrawnDocumentError
from watershed.marking.marker import (
    MAX_TITLE_CHARACTERS,
    InvalidArticleError,
    LedgerStateError,
    MarkedArticle,
    Marker,
)
from watershed.serving.middleware import (
    LimitMiddleware,
    LoggingMiddleware,
    TokenMiddleware,
    make_error_response,
)
from watershed.serving.settings import Limits

_MARK_PATH = "/v1/mark"
_OPENAPI_PATH = "/openapi.json"
_LIVENESS_PATH = "/healthz"
_READINESS_PATH = "/readyz"
_MAX_REPORTED_ERRORS = 5
_ERROR_DESCRIPTIONS = {
    400: "The body is not valid UTF-8.",
    401: "The bearer token is missing or invalid.",
    408: "The body did not arrive in time.",
    409: "The ledger is sealed or in review, or the article was withdrawn.",
    413: "The body exceeds the size limit.",
    422: "The body or the article is invalid.",
    429: "Too many requests are pending. Retry after the seconds in `Retry-After`.",
    500: "The service failed, for example because the ledger cannot be written.",
    503: "Another command holds the ledger's lock. Retry after the seconds in `Retry-After`.",
}

logger = logging.getLogger(__name__)


class Article(BaseModel):
    """An article to mark."""

    model_config = ConfigDict(extra="forbid")

    text: str
    markup: Literal["text", "markdown", "html"] | None = Field(None, description="Detected if omitted.")
    title: str | None = Field(
        None, max_length=MAX_TITLE_CHARACTERS, description="Identifies the article in the ledger."
    )


class Error(BaseModel):
    """The cause of a failure, and its fix."""

    detail: str


class Health(BaseModel):
    """The response to a successful probe."""

    status: Literal["ok"] = "ok"


def create_app(marker: Marker, token: str, limits: Limits) -> FastAPI:
    """Return an application that serves `marker` within `limits`, to clients with the bearer `token`."""
    # The interactive documentation pages load scripts from a CDN, so they are disabled.
    app = FastAPI(
        title="Watershed marker",
        version="1",
        openapi_url=_OPENAPI_PATH,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )

    @app.post(
        _MARK_PATH,
        operation_id="mark_article",
        responses=_describe_errors(_ERROR_DESCRIPTIONS),
        # This only declares the token in the spec. FastAPI reads the body before it runs a dependency.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
    )
    def mark_article(article: Article) -> MarkedArticle:
        """Mark an article, and respond once it is committed to the ledger. The request is idempotent."""
        marked = marker.mark(article.text, markup=article.markup, title=article.title)
        logger.info(
            "Marked", extra={"words": marked.words, "pairs": marked.pairs, "edits": len(marked.edits)}
        )
        return marked

    @app.get(_LIVENESS_PATH, operation_id="get_liveness")
    async def get_liveness() -> Health:
        """Succeed while the process serves requests."""
        return Health()

    @app.get(
        _READINESS_PATH,
        operation_id="get_readiness",
        responses=_describe_errors({503: "The ledger's file is missing."}),
    )
    def get_readiness() -> Health:
        """Succeed if the ledger's file exists. The models are loaded before the service listens."""
        if not marker.ledger_path.is_file():
            raise TransientError("The ledger's file is missing. Check its volume.")
        return Health()

    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(WatershedError)(_handle_watershed_error)
    probe_paths = {_LIVENESS_PATH, _READINESS_PATH}
    # The last one added runs first.
    app.add_middleware(LimitMiddleware, limits=limits, path=_MARK_PATH)
    app.add_middleware(TokenMiddleware, token=token, public_paths=probe_paths)
    app.add_middleware(LoggingMiddleware, known_paths={_MARK_PATH, _OPENAPI_PATH}, probe_paths=probe_paths)
    return app


def _describe_errors(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": text} for status, text in descriptions.items()}


async def _handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    """Return the fields and causes of `error`. FastAPI's own handler would echo the whole body."""
    causes = "; ".join(
        f"{'.'.join(map(str, details['loc']))!a:.80}: {details['msg']}"
        for details in error.errors()[:_MAX_REPORTED_ERRORS]
    )
    return make_error_response(
        HTTPStatus.UNPROCESSABLE_ENTITY,
        f"{causes}. Send an object with `text`, and optionally `markup` and `title`, as application/json.",
    )


async def _handle_watershed_error(_: Request, error: WatershedError) -> JSONResponse:
    # These two may quote the article or its title, so they are not logged.
    if isinstance(error, InvalidArticleError):
        return make_error_response(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
    if isinstance(error, WithdrawnDocumentError):
        return make_error_response(HTTPStatus.CONFLICT, str(error))
    logger.warning("%s", error)
    if isinstance(error, LedgerStateError):
        return make_error_response(HTTPStatus.CONFLICT, str(error))
    if isinstance(error, TransientError):
        return make_error_response(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    return make_error_response(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
