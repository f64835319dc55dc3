<!-- A broker with Classic's defaults, and statistics, some of which Classic takes from JMX. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="plain" dataDirectory="{{data}}"
          useJmx="true">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <persistenceAdapter>
      <kahaDB directory="{{data}}" lockKeepAlivePeriod="500">
        <locker><shared-file-locker lockAcquireSleepInterval="500"/></locker>
      </kahaDB>
    </persistenceAdapter>
    <plugins>
      <statisticsBrokerPlugin/>
    </plugins>
  </broker>
</beans>
