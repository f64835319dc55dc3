package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.Queue;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.jupiter.api.Test;

/** A transaction manager puts all its connections to one broker in one branch. */
class JoinedBranchTest extends JmsTest {
    private static void joinAndSend(Client client, Xid xid, Queue queue) throws Exception {
        client.xa().start(xid, XAResource.TMJOIN);
        client.send(queue, "joined");
        client.xa().end(xid, XAResource.TMSUCCESS);
    }

    @Test
    void aConnectionThatJoinedMayCloseBeforeTheCommit() throws Exception {
        var queue = queue();
        Client ann = connect(Client.XA);
        Client bob = connect(Client.XA);
        Xid xid = Branches.ended(ann, () -> ann.send(queue, "first"));
        joinAndSend(bob, xid, queue);
        bob.close();
        ann.xa().commit(xid, true);

        connect().expectQueued(queue, "first", "joined");
    }

    @Test
    @NeedsClient(since = "5.4", because = "it does not replay a branch in good order")
    @Differs("commits the replayed branch without the other connection's send")
    void aBranchThatIsReplayedInPartRollsBack() throws Exception {
        var queue = queue();
        var relay = relay();
        Client ann = connectTo(Client.failover(relay.url()), Client.XA);
        Xid xid = Branches.ended(ann, () -> ann.send(queue, "first"));
        joinAndSend(connect(Client.XA), xid, queue);
        relay.cut();
        ann.sync();
        Throwable failure = catchThrowable(() -> ann.xa().commit(xid, true));

        assertThat(connect().browse(queue)).isEmpty();
        assertThat(failure).isInstanceOfSatisfying(XAException.class, e -> assertThat(e.errorCode).isEqualTo(XAException.XA_RBROLLBACK));
    }
}
