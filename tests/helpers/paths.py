from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
#: Files as earlier releases wrote them.
STORED = TESTS / "stored"
