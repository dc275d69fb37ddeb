<?xml version="1.0" encoding="utf-8"?>
<service>
  <short>rouse</short>
  <description>The rouse listener lets an admin start a configuration run or a named action on this machine, over mutual TLS.</description>
  <port protocol="tcp" port="8139"/>
</service>
