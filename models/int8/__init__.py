"""Granite in eight bits on OpenVINO, which reads prompts far faster on a processor with AMX."""

import os

OPT_OUT = "OPENVINO_TELEMETRY_OPTOUT"  # without it, OpenVINO reports each import
VOCABULARY = "vocabulary.gguf"

os.environ.setdefault(OPT_OUT, "1")
