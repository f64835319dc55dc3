package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import jakarta.jms.JMSException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.UUID;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.XATransactionId;

/** The steps of XA, as a transaction manager takes them. */
final class Branches {
    private Branches() {}

    interface Work {
        void run() throws JMSException;
    }

    static Xid newXid() {
        var xid = new XATransactionId();
        xid.setFormatId(4711);
        xid.setGlobalTransactionId(UUID.randomUUID().toString().getBytes(StandardCharsets.US_ASCII));
        xid.setBranchQualifier(new byte[] {0, -1});
        return xid;
    }

    /** Does the work in a new branch, and ends it. */
    static Xid ended(Client client, Work work) throws JMSException, XAException {
        Xid xid = newXid();
        client.xa().start(xid, XAResource.TMNOFLAGS);
        work.run();
        client.xa().end(xid, XAResource.TMSUCCESS);
        return xid;
    }

    /** Does the work in a new branch, and prepares it. */
    static Xid prepared(Client client, Work work) throws JMSException, XAException {
        Xid xid = ended(client, work);
        assertThat(client.xa().prepare(xid)).isEqualTo(XAResource.XA_OK);
        return xid;
    }

    static List<Xid> inDoubt(Client client) throws XAException {
        return List.of(client.xa().recover(XAResource.TMSTARTRSCAN));
    }
}
