<!-- The options of connectors that a client can observe. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="listeners" dataDirectory="{{data}}" useJmx="false" persistent="false">
    <transportConnectors>
      <transportConnector name="timed" uri="tcp://127.0.0.1:{{port.timed}}?transport.soWriteTimeout=500"/>
      <transportConnector name="stomp" uri="stomp://127.0.0.1:{{port.stomp}}?transport.soWriteTimeout=500&amp;wireFormat.maxDataLength=100"/>
      <transportConnector name="auto" uri="auto://127.0.0.1:{{port.auto}}?wireFormat.stomp.maxDataLength=100"/>
      <transportConnector name="quiet" uri="tcp://127.0.0.1:{{port.quiet}}?transport.useKeepAlive=false"/>
      <transportConnector name="asking" uri="tcp://127.0.0.1:{{port.asking}}?transport.keepAliveResponseRequired=true"/>
      <transportConnector name="large" uri="tcp://127.0.0.1:{{port.large}}?wireFormat.maxFrameSize=2048&amp;wireFormat.maxFrameSizeEnabled=false"/>
      <transportConnector name="published" uri="tcp://localhost:{{port.published}}" updateClusterClients="true">
        <publishedAddressPolicy>
          <publishedAddressPolicy publishedHostStrategy="IPADDRESS" clusterClientUriQuery="soTimeout=7">
            <property xmlns="http://www.springframework.org/schema/beans" name="portMapping">
              <map key-type="java.lang.Integer" value-type="java.lang.Integer">
                <entry key="{{port.published}}" value="{{port.openwire}}"/>
              </map>
            </property>
          </publishedAddressPolicy>
        </publishedAddressPolicy>
      </transportConnector>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
  </broker>
</beans>
