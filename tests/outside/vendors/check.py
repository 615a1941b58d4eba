"""check.py FORMAT REQUEST [STREAM...]: fails unless the vendor's SDK types take the request and every event.

A field that the SDK does not know is an error too.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path


def events(stream):
    lines = [line.removeprefix("data: ") for line in stream.decode().splitlines() if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def conforms(kind, value):
    from pydantic import TypeAdapter

    def drain(parsed):
        """Lists that the SDKs declare as iterables are checked only as they are read."""
        if isinstance(parsed, dict):
            parsed = list(parsed.values())
        if isinstance(parsed, list | Iterator):
            for item in parsed:
                drain(item)

    adapter = TypeAdapter(kind)
    drain(adapter.validate_python(value, extra="forbid"))


def anthropic(request, streams):
    from anthropic.types import RawMessageStreamEvent
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    conforms(MessageCreateParamsStreaming, request)
    for stream in streams:
        conforms(list[RawMessageStreamEvent], [event for event in events(stream) if event["type"] != "ping"])


def responses(request, streams):
    from openai.types.responses import ResponseStreamEvent
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    conforms(ResponseCreateParamsStreaming, request)
    for stream in streams:
        conforms(list[ResponseStreamEvent], events(stream))


def chat(request, streams):
    from openai.types.chat import ChatCompletionChunk
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    def without_reasoning(fields):
        """reasoning_content is an extension of other vendors', which OpenAI's types lack."""
        return {name: field for name, field in fields.items() if name != "reasoning_content"}

    def standard(value):
        return json.loads(json.dumps(value), object_hook=without_reasoning)

    conforms(CompletionCreateParamsStreaming, standard(request))
    for stream in streams:
        conforms(list[ChatCompletionChunk], standard(events(stream)))


def gemini(request, streams):
    import warnings

    from google.genai import types

    # The SDK only warns of a value that an enum lacks.
    warnings.simplefilter("error", UserWarning)
    conforms(list[types.Content], request.pop("contents"))
    conforms(types.GenerationConfig, request.pop("generationConfig"))
    conforms(types.Content, request.pop("systemInstruction"))
    conforms(list[types.Tool], request.pop("tools"))
    assert not request, request
    for stream in streams:
        conforms(list[types.GenerateContentResponse], events(stream))


def bedrock(request, streams):
    from botocore.eventstream import EventStreamBuffer
    from botocore.session import Session
    from botocore.validate import validate_parameters

    operation = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
    validate_parameters({"modelId": "model", **request}, operation.input_shape)
    for stream in streams:
        frames = EventStreamBuffer()
        frames.add_data(stream)
        read = [{frame.headers[":event-type"]: json.loads(frame.payload)} for frame in frames]
        assert "metadata" in read[-1]
        for event in read:
            validate_parameters(event, operation.output_shape.members["stream"])


name, request, *streams = sys.argv[1:]
check = {check.__name__: check for check in (anthropic, responses, chat, gemini, bedrock)}[name]
check(json.loads(Path(request).read_text()), [Path(stream).read_bytes() for stream in streams])
