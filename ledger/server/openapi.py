"""The service's OpenAPI description, drawn from its messages."""

from typing import Any

import msgspec

from ledger.client import messages
from ledger.client.messages import Acknowledgement, Page, Problem, Question, Reading, ReceiptWanted, Signed, Span
from ledger.entries.admission import SHAPES

_REFUSALS = {
    "400": "The request is malformed.",
    "401": "The read token is absent or wrong.",
    "403": "The signature, the key or the host's name is not accepted.",
    "404": "There is no such thing.",
    "408": "The request came too slowly.",
    "409": "The ledger holds something else in that place.",
    "413": "The request is too large.",
    "422": "A rule refuses it. Nothing was written.",
    "429": "There were too many requests. See Retry-After.",
    "503": "The server cannot answer now. It is safe to retry.",
}


def description() -> dict[str, Any]:
    shapes = [Question, Reading, Signed, ReceiptWanted, Acknowledgement, Span, Page, Problem, *SHAPES]
    references, schemas = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    schema_of: dict[object, dict[str, Any]] = dict(zip(shapes, references, strict=True))
    schema_of |= {"body": {"anyOf": [schema_of[shape] for shape in SHAPES]}, dict: {"type": "object"}}

    def content(shape: object) -> dict[str, Any]:
        text = {"text/plain": {"schema": {"type": "string"}}}
        return {"content": text if shape is str else {"application/json": {"schema": schema_of[shape]}}}

    def operation(summary: str, answer: object, body: object = None, query: type | None = None) -> dict[str, Any]:
        fields = schemas[query.__name__] if query else {"properties": {}}
        refusals = {status: {"description": text} | content(Problem) for status, text in _REFUSALS.items()}
        return {
            "summary": summary,
            "parameters": [
                {"name": name, "in": "query", "required": name in fields["required"], "schema": schema}
                for name, schema in fields["properties"].items()
            ],
            "responses": {"200": {"description": "Done."} | content(answer)} | refusals,
        } | ({"requestBody": {"required": True} | content(body)} if body else {})

    submit = f"Log a signed entry. The body is its canonical JSON, of at most {messages.MAX_ENTRY_BYTES >> 20} MiB"
    return {
        "openapi": "3.1.0",
        "info": {"title": "ledger", "version": "1", "description": "A signed log of forecasts and outcomes."},
        "security": [{"token": []}, {}],
        "paths": {
            "/health": {"get": operation("Whether the server can read its ledger", dict) | {"security": []}},
            "/openapi.json": {"get": operation("This description", dict) | {"security": []}},
            "/v1/checkpoint": {"get": operation("The newest checkpoint, as a C2SP signed note", str)},
            "/v1/read": {"post": operation("Rows of the state, and entries with their proofs", Reading, Question)},
            "/v1/log": {"get": operation("The next page of the log, for a replica", Page, query=Span)},
            "/v1/entries": {"post": operation(submit, Acknowledgement, "body", Signed)},
            "/v1/receipts": {
                "post": operation("A receipt, after asking any witness that it lacks", Acknowledgement, ReceiptWanted)
            },
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
