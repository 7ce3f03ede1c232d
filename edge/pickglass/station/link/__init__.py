"""The connection to the broker: results go out, and requests come in.

Results are stored and forwarded, at least once and in order. The journal is their only queue.

While the broker is away, inspection and the outputs go on, and each result is committed to the journal as usual.
`BrokerLink` (session.py) raises the alarm `broker` and keeps reconnecting. The cursor `ResultRecorder.sent`, the `seq`
up to which the broker has acknowledged everything, stands still, and the journal's quota drops nothing after it.
If the disk fills, kept pictures make way first; when no result can be written, nothing passes.

Once it is back, a new `Delivery` (delivery.py) publishes from `sent + 1` at QoS 1, and acknowledgements advance the
cursor. The cursor is saved in the journal, so a restart goes on from it too. A result whose acknowledgement was lost,
or not yet saved, is sent again with the same `id`.

Responses and snapshots are not stored: they wait in memory, in the `Outbox`, and the oldest are dropped.
"""
