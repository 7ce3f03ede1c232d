"""The headless station. service.py builds it; a result then takes this path:

1. inspection/loop.py takes a trigger, and has inspection/pipeline.py take and judge its frames.
2. line/controller.py signals the verdict on the outputs, and places the frame on the roll.
3. inspection/results.py numbers the result, and storage/recorder.py commits it to the journal.
4. link/delivery.py reads it from the journal, and link/session.py publishes it.

Steps 1 to 3 never wait for the broker: link/__init__.py says what happens while it is away.
Time-outs and queue sizes are design choices, not tuned on data, unless a comment says otherwise.
"""
