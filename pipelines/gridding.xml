<?xml version="1.0" encoding="UTF-8"?>
<!-- The baseline: density-compensated gridding of a sliding window. -->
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
          <classname>Trajectory</classname>
          <property name="spokes_per_frame" value="10"/>
        </gadget>
        <gadget><classname>GradientDelays</classname></gadget>
        <gadget><classname>PlaneChange</classname></gadget>
        <gadget><classname>ActiveDevices</classname></gadget>
        <gadget>
          <classname>CoilCompression</classname>
          <property name="method" value="svd"/>
          <property name="n_coils" value="8"/>
        </gadget>
        <gadget>
          <classname>Gridding</classname>
          <property name="window_spokes" value="0"/>
        </gadget>
        <gadget><classname>SumOfSquares</classname></gadget>
        <gadget><classname>ImageFinish</classname></gadget>
      </configuration>
    </external>
  </stream>
</configuration>
