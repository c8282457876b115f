<?xml version="1.0" encoding="UTF-8"?>
<!-- Our CPU implementation of Gadgetron's LALM, with a footprint of 32 spokes. -->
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
        <gadget>
          <classname>CoilCompression</classname>
          <property name="method" value="svd"/>
          <property name="n_coils" value="8"/>
          <property name="calibration_spokes" value="160"/>
        </gadget>
        <gadget><classname>OuterVolumeRemoval</classname></gadget>
        <gadget>
          <classname>Lalm</classname>
          <property name="profiles_per_frame" value="32"/>
          <property name="lambda" value="0.01"/>
        </gadget>
        <gadget><classname>ImageFinish</classname></gadget>
      </configuration>
    </external>
  </stream>
</configuration>
