<?xml version="1.0" encoding="UTF-8"?>
<!-- T2 maps from finished spin-echo or T2-prepared images, such as a folder of DICOM. -->
<configuration>
  <version>2</version>
  <readers>
    <reader><dll>gadgetron_core_readers</dll><classname>ImageReader</classname></reader>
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
        <gadget>
          <classname>Mapping</classname>
          <property name="sequence" value="t2"/>
        </gadget>
      </configuration>
    </external>
  </stream>
</configuration>
