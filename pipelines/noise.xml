<?xml version="1.0" encoding="UTF-8"?>
<!-- For a separate noise scan: `kostal serve` keeps its noise for the scans that depend on it. -->
<configuration>
  <version>2</version>
  <readers>
    <reader><dll>gadgetron_core_readers</dll><classname>AcquisitionReader</classname></reader>
    <reader><dll>gadgetron_core_readers</dll><classname>WaveformReader</classname></reader>
  </readers>
  <writers>
    <writer><dll>gadgetron_core_writers</dll><classname>ImageWriter</classname></writer>
  </writers>
  <stream>
    <external>
      <execute type="python" name="kostal.streams.node" target="run"/>
      <configuration>
        <property name="format" value="1"/>
        <gadget><classname>NoisePrewhitening</classname></gadget>
      </configuration>
    </external>
  </stream>
</configuration>
