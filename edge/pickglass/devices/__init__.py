"""The hardware: cameras, lamp, part sensor, encoder, output pins and the Modbus server."""
