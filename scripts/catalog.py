#!/usr/bin/env python3
"""Writes src/provider/catalog.tsv from the model data of @earendil-works/pi-ai (MIT).

    npm pack @earendil-works/pi-ai@1.11.0 && tar xf earendil-works-pi-ai-1.11.0.tgz
    scripts/catalog.py package/dist/providers/data

src/provider/catalog.rs describes the columns.
"""

import json
import re
import sys
from pathlib import Path

PROVIDER = Path(__file__).resolve().parent.parent / "src/provider"
WIRES = {"anthropic": "anthropic", "responses": "responses", "google": "gemini", "bedrock": "bedrock"}
PRICES = ("input", "output", "cacheRead", "cacheWrite")


def efforts(model):
    if not model["reasoning"] or model.get("compat", {}).get("supportsReasoningEffort") is False:
        return []
    levels = {"off": None, "minimal": None, "low": "low", "medium": "medium", "high": "high"}
    levels |= model.get("thinkingLevelMap", {})
    named = {word.lower() for word in levels.values() if word}
    return [word for word in ("none", "minimal", "low", "medium", "high", "xhigh", "max") if word in named]


def flags(model):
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


def prices(cost):
    if any(cost[key] < 0 for key in PRICES) or not any(cost[key] for key in PRICES):
        return ""
    tiers = [{"inputTokensAbove": 0, **cost}, *cost.get("tiers", [])]
    return " ".join(",".join(f"{tier[key]:.8g}" for key in ("inputTokensAbove", *PRICES)) for tier in tiers)


def rows(data):
    for provider in re.findall(r'\b(?:hosted|cloud)\(\s*"([^"]+)"', (PROVIDER / "registry.rs").read_text()):
        source = data / f"{provider}.json"
        for group in json.loads(source.read_text()).values() if source.exists() else ():
            for model in group.values():
                if model["type"] == "chat":
                    wire = next((ours for theirs, ours in WIRES.items() if theirs in model["api"]), "chat")
                    limits = (model["contextWindow"], model["maxTokens"])
                    fields = (provider, model["id"], wire, *limits, flags(model), ",".join(efforts(model)))
                    yield "\t".join(map(str, (*fields, prices(model["cost"])))) + "\n"


(PROVIDER / "catalog.tsv").write_text("".join(sorted(rows(Path(sys.argv[1])))))
