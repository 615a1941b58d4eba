#!/usr/bin/env python3
"""Writes src/provider/catalog.tsv from the model data of @earendil-works/pi-ai (MIT; see NOTICE).

    npm pack @earendil-works/pi-ai@1.11.0 && tar xf earendil-works-pi-ai-1.11.0.tgz
    scripts/catalog.py package/dist/providers/data

src/provider/catalog.rs describes the columns.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PROVIDER = Path(__file__).resolve().parent.parent / "src/provider"
WIRES = {"anthropic": "anthropic", "responses": "responses", "google": "gemini", "bedrock": "bedrock"}
PRICES = ("input", "output", "cacheRead", "cacheWrite")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def efforts(model: Json) -> list[str]:
    if not model["reasoning"] or model.get("compat", {}).get("supportsReasoningEffort") is False:
        return []
    # Bedrock passes an effort on unchecked, so other makers' models get only those that are listed for them.
    unsure = model["api"].startswith("bedrock") and not re.search(r"anthropic\.|openai\.|amazon\.nova-2", model["id"])
    usual = {} if unsure else {word: word for word in ("low", "medium", "high")}
    named = {word.lower() for word in (usual | model.get("thinkingLevelMap", {})).values() if word}
    return [word for word in EFFORTS if word in named]


def flags(model: Json) -> str:
    compat = model.get("compat", {})
    adaptive = compat.get("forceAdaptiveThinking") or compat.get("thinkingConfig") == "level"
    if model["api"].startswith("bedrock") and "anthropic." in model["id"]:
        adaptive = "max" in efforts(model)
    marks = {
        "i": "image" in model["input"],
        "a": adaptive,
        "r": compat.get("requiresReasoningContentOnAssistantMessages"),
    }
    return "".join(mark for mark, present in marks.items() if present)


def prices(cost: Json) -> str:
    if any(cost[key] < 0 for key in PRICES) or not any(cost[key] for key in PRICES):
        return ""
    tiers = [{"inputTokensAbove": 0, **cost}, *cost.get("tiers", [])]
    return " ".join(",".join(f"{tier[key]:.8g}" for key in ("inputTokensAbove", *PRICES)) for tier in tiers)


def rows(data: Path) -> Iterator[str]:
    for provider in re.findall(r'\b(?:hosted|cloud)\(\s*"([^"]+)"', (PROVIDER / "registry.rs").read_text()):
        for group in json.loads((data / f"{provider}.json").read_text()).values():
            for model in group.values():
                if model["type"] == "chat":
                    wire = next((ours for theirs, ours in WIRES.items() if theirs in model["api"]), "chat")
                    limits = (model["contextWindow"], model["maxTokens"])
                    fields = (provider, model["id"], wire, *limits, flags(model), ",".join(efforts(model)))
                    yield "\t".join(map(str, (*fields, prices(model["cost"])))) + "\n"


(PROVIDER / "catalog.tsv").write_text("".join(sorted(rows(Path(sys.argv[1])))))
