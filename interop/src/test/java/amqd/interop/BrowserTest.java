package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Wait;
import jakarta.jms.Message;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Queue browsers. */
@Tag("core")
class BrowserTest extends JmsTest {
    @Test
    void browseShowsAllInOrderAndConsumesNothing() throws Exception {
        var queue = queue();
        fill(queue, 20);
        Client ann = connect();

        assertThat(ann.browse(queue)).isEqualTo(numbers(20));
        assertThat(ann.browse(queue)).isEqualTo(numbers(20));
        assertThat(ann.consume(queue).expect(numbers(20)).getJMSRedelivered()).isFalse();
    }

    @Test
    void browseOfAnUnknownQueueEndsEmpty() throws Exception {
        assertThat(connect().browse(queue())).isEmpty();
    }

    @Test
    void selectorFiltersTheBrowse() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, text("a").with("key", "val"));
        ann.send(queue, text("b").with("key", "other"));
        ann.send(queue, text("c").with("key", "val"));

        assertThat(ann.browse(queue, "key='val'")).containsExactly("a", "c");
        assertThat(ann.browse(queue, "key='none'")).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 7})
    void browseOutlastsItsPrefetch(int size) throws Exception {
        var queue = queue();
        fill(queue, 30);

        assertThat(connect("jms.prefetchPolicy.queueBrowserPrefetch=" + size).browse(queue)).isEqualTo(numbers(30));
    }

    @Test
    @NeedsClient(since = "5.5", because = "its browser cannot pull")
    void browserMayPull() throws Exception {
        var queue = queue();
        fill(queue, 10);

        assertThat(connect("jms.prefetchPolicy.queueBrowserPrefetch=0").browse(queue)).isEqualTo(numbers(10));
    }

    @Test
    void messagesInFlightAreShownAndUncommittedOnesAreNot() throws Exception {
        var queue = queue();
        Client ann = connect(Session.CLIENT_ACKNOWLEDGE);
        ann.send(queue, "delivered", "prefetched", "waiting");
        ann.consume(prefetch(1, queue)).expect("delivered");
        Client bob = connect(Session.SESSION_TRANSACTED);
        bob.send(queue, "uncommitted");
        bob.sync();

        assertThat(connect().browse(queue)).containsExactly("delivered", "prefetched", "waiting");
    }

    @Test
    void expiredMessagesAreNotShown() throws Exception {
        var queue = queue();
        Client ann = connect();
        Message stale = ann.send(queue, text("stale").ttl(200));
        ann.send(queue, "fresh");
        Wait.untilPast(stale.getJMSExpiration());

        assertThat(ann.browse(queue)).containsExactly("fresh");
    }

    @Test
    void wildcardBrowseCoversEveryQueue() throws Exception {
        String root = queue().getPhysicalName();
        Client ann = connect();
        ann.send(new ActiveMQQueue(root + ".a"), "a");
        ann.send(new ActiveMQQueue(root + ".b"), "b");

        assertThat(ann.browse(new ActiveMQQueue(root + ".*"))).containsExactlyInAnyOrder("a", "b");
    }

    @Test
    @NeedsClient(since = "5.1", because = "its browser cannot be enumerated twice")
    void oneBrowserMayBeEnumeratedAgain() throws Exception {
        var queue = queue();
        Client ann = connect();
        QueueBrowser browser = ann.session.createBrowser(queue);
        for (int count = 1; count <= 3; count++) {
            ann.send(queue, "m");
            Enumeration<?> messages = browser.getEnumeration();
            assertThat(Collections.list(messages)).hasSize(count);
        }
    }

    @Test
    void stalledBrowserDelaysNobody() throws Exception {
        var queue = queue();
        fill(queue, 20);
        Client stalled = connect("jms.prefetchPolicy.queueBrowserPrefetch=1");
        assertThat(stalled.session.createBrowser(queue).getEnumeration().hasMoreElements()).isTrue();

        Client ann = connect();
        ann.send(queue, "20");
        ann.consume(queue).expect(numbers(21));
    }

    @Test
    void browsersMayChurnSideBySide() throws Exception {
        var queue = queue();
        fill(queue, 5, draft -> draft.with("key", "val"));
        var browsers = new ArrayList<Future<Set<List<String>>>>();
        for (int i = 0; i < 8; i++) {
            Client client = connect();
            browsers.add(inBackground(() -> {
                var results = new HashSet<List<String>>();
                for (int round = 0; round < 10; round++) {
                    results.add(client.browse(queue, "key='val'"));
                }
                return results;
            }));
        }

        for (var browser : browsers) {
            assertThat(resultOf(browser)).containsExactly(numbers(5));
        }
        eventually(() -> assertThat(statistic(queue, "consumerCount")).isZero());
    }
}
