<?xml version="1.0" encoding="UTF-8"?>
<!-- Four reconstructions of one stream, a series each. It is far slower than the scan, and drops no frame. -->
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
        <property name="pace" value="replay"/>
        <gadget>
          <classname>Branch</classname>
          <property name="series" value="1"/>
          <property name="label" value="kostal_live"/>
        </gadget>
        <include>kostal_live</include>
        <gadget>
          <classname>Branch</classname>
          <property name="series" value="2"/>
          <property name="label" value="kostal"/>
        </gadget>
        <include>kostal</include>
        <gadget>
          <classname>Branch</classname>
          <property name="series" value="3"/>
          <property name="label" value="gridding"/>
        </gadget>
        <include>gridding</include>
        <gadget>
          <classname>Branch</classname>
          <property name="series" value="4"/>
          <property name="label" value="lalm"/>
        </gadget>
        <include>lalm</include>
      </configuration>
    </external>
  </stream>
</configuration>
