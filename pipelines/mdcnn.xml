<?xml version="1.0" encoding="UTF-8"?>
<!-- The paper's learned baseline, MD-CNN, behind the front end of kostal.xml. -->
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
          <property name="method" value="rovir"/>
          <property name="n_coils" value="4"/>
          <property name="region_radius" value="0.3"/>
          <property name="regularisation" value="3"/>
        </gadget>
        <gadget><classname>OuterVolumeRemoval</classname></gadget>
        <gadget>
          <classname>Gridding</classname>
          <property name="fill_gaps" value="false"/>
        </gadget>
        <gadget>
          <classname>Mdcnn</classname>
          <property name="model" value="mdcnn"/>
        </gadget>
        <gadget><classname>ImageFinish</classname></gadget>
      </configuration>
    </external>
  </stream>
</configuration>
