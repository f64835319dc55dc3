package config

import (
	"path/filepath"
	"testing"

	"github.com/amqd/amqd/openwire"
)

func TestReferenceToAValue(t *testing.T) {
	const beans = `<bean id="root" class="java.io.File"><constructor-arg value="${ROOT}"/></bean>
		<bean name="below,other" class="java.io.File"><constructor-arg ref="root"/><constructor-arg><value>store</value></constructor-arg></bean>
		<bean id="loop" class="java.io.File"><constructor-arg ref="loop"/></bean>
		<bean id="made" class="com.example.Folders"/>`
	load := func(kahaDB string) (Config, Report) {
		write(t, "f", "<beans>"+beans+"<broker><persistenceAdapter>"+kahaDB+"</persistenceAdapter></broker></beans>")
		return Load(Inputs{Files: []string{"f"}, Env: []string{"ROOT=top"}})
	}
	for kahaDB, want := range map[string]string{
		`<kahaDB directory="#root"/>`:                              "top",
		`<kahaDB directory="#below"/>`:                             "top/store",
		`<kahaDB directory="##root"/>`:                             "#root",
		`<kahaDB directory="#null"/>`:                              "activemq-data",
		`<kahaDB><property name="directory" ref="root"/></kahaDB>`: "top",
		`<kahaDB><property name="directory" value="#x"/></kahaDB>`: "#x",
		`<kahaDB><directory><bean class="java.io.File"><constructor-arg value="in"/></bean></directory></kahaDB>`: "in",
	} {
		c, report := load(kahaDB)
		wantFindings(t, report.At(Error))
		equal(t, kahaDB, c.Data, filepath.Join(want, "amqd"))
	}
	for id, want := range map[string]string{
		"made": `takes its value from the bean "made"`, "loop": `takes its value from the bean "loop"`, "gone": `the bean "gone", which is not defined`,
	} {
		_, report := load(`<kahaDB directory="#` + id + `"/>`)
		wantFindings(t, report.At(Error), want)
	}
}

func TestReferenceToAPartOfAPolicy(t *testing.T) {
	c := loadText(t, `<beans>
		<bean id="dead" class="org.apache.activemq.command.ActiveMQQueue"><constructor-arg value="graveyard"/></bean>
		<bean id="strategy" class="org.apache.activemq.broker.region.policy.SharedDeadLetterStrategy"><property name="deadLetterQueue" ref="dead"/></bean>
		<broker>`+policies(`<policyEntry queue=">" deadLetterStrategy="#strategy"/>`)+"</broker></beans>")
	equal(t, "target", Policies(c).Rules[0].Policy.DeadLetter.Destination, openwire.Queue("graveyard"))
}
