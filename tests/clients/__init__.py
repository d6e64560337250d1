"""Four real clients behind one interface.

A topic here has one partition for each codec, in the order of `CODECS`. Each client offers:

- `expressible(record)`: the nearest record that it is able to send;
- `write(address, topics, records)`: sends the records to every partition, with its codec;
- `read(address, ends)`: every record up to the end offsets, by (topic, partition).
"""
