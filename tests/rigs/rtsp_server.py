"""GStreamer's RTSP server, for Debian's own Python: rtsp_server.py PORT FILE shows the pattern that FILE names."""

import sys
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, scene = sys.argv[1], Path(sys.argv[2])


def follow_scene(factory, media):
    source = media.get_element().get_by_name("source")

    def choose(*_):
        Gst.util_set_object_arg(source, "pattern", scene.read_text())
        return Gst.PadProbeReturn.OK

    choose()
    source.get_static_pad("src").add_probe(Gst.PadProbeType.BUFFER, choose)


Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    "( videotestsrc name=source is-live=true ! video/x-raw,format=RGB,width=320,height=240,framerate=15/1"
    " ! videoconvert ! video/x-raw,format=I420,colorimetry=1:4:0:0"  # JPEG's full range
    " ! jpegenc ! rtpjpegpay name=pay0 )"
)
factory.connect("media-configure", follow_scene)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.get_mount_points().add_factory("/camera", factory)
assert server.attach(None)
print("listening", flush=True)
GLib.MainLoop().run()
