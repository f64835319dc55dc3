<!-- Settings that touch every message or subscription, and so need a broker of their own. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="meddling" dataDirectory="{{data}}"
          useJmx="false" advisorySupport="false"
          offlineDurableSubscriberTimeout="2000" offlineDurableSubscriberTaskSchedule="250">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <timeStampingBrokerPlugin zeroExpirationOverride="3600000" ttlCeiling="7200000"/>
      <forcePersistencyModeBrokerPlugin persistenceFlag="true"/>
      <statisticsBrokerPlugin/>
    </plugins>
  </broker>
</beans>
