"""The current Python SDK uploads an image and a sound, and reads them back."""

import base64

from langfuse import Langfuse
from langfuse.media import LangfuseMedia

import scenario


def data_uri(content_type: str, data: bytes) -> str:
    return f"data:{content_type};base64,{base64.b64encode(data).decode()}"


def send() -> str:
    langfuse = Langfuse()
    sent = [
        data_uri("image/png", bytes(range(256)) * 1000),
        data_uri("audio/wav", b"RIFF" * 1000),
    ]
    span = langfuse.start_observation(
        name="describe", input={"image": sent[0]}, output={"sound": sent[1]}
    )
    span.end()
    langfuse.flush()
    tokens = [LangfuseMedia(base64_data_uri=uri)._reference_string for uri in sent]
    read = langfuse.resolve_media_references(obj=tokens, resolve_with="base64_data_uri")
    if read != sent:
        raise SystemExit("other media came back")
    langfuse.shutdown()
    return span.trace_id


scenario.run(send)
