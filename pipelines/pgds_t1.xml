<?xml version="1.0" encoding="UTF-8"?>
<!-- PGDS images and T1 maps from inversion or saturation recovery. -->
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
        <gadget>
          <classname>Pgds</classname>
          <property name="sequence" value="inversion_recovery"/>
        </gadget>
        <gadget><classname>Mapping</classname></gadget>
      </configuration>
    </external>
  </stream>
</configuration>
