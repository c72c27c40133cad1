package release_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// patience bounds each wait. It is far more than any takes, even on a busy machine.
const patience = 4 * time.Minute

const controllers = "deployment,replicaset,statefulset,daemonset,resourcequota,horizontalpodautoscaling,disruption," +
	"persistentvolume-binder,attachdetach,ephemeral-volume,garbagecollector,pvc-protection"

// startCluster starts a control plane on loopback, and returns its administrator's client.
func startCluster(t *testing.T) (client *kubernetes.Clientset) {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("%s is not on PATH; .ci/run shows how to install it", program)
		}
	}
	dir, ports := t.TempDir(), freePorts(t, 3)
	store, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	start(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	token, keyFile := rand.Text(), writeFile(t, string(keyPEM))
	const gates = "--feature-gates=MaxUnavailableStatefulSet=true" // the default from 1.37 on
	start(t, "kube-apiserver", "--etcd-servers", store, "--cert-dir", dir, gates,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", ports[2],
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24", "--enable-priority-and-fairness=false",
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition", "--authorization-mode", "RBAC",
		"--token-auth-file", writeFile(t, token+",admin,1,system:masters\n"),
		"--service-account-issuer", "https://127.0.0.1", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)

	config := &rest.Config{Host: "https://127.0.0.1:" + ports[2], BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{}}
	config.CAFile, config.ContentType = filepath.Join(dir, "apiserver.crt"), runtime.ContentTypeProtobuf
	eventually(t, "the API server is ready", func() bool {
		// The server writes its certificate as it starts, so this too may fail at first.
		client, err = kubernetes.NewForConfig(config)
		return err == nil && client.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})

	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthority: config.CAFile}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
		Contexts:  map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}}, CurrentContext: "test",
	}, kubeconfig))
	common := []string{"--kubeconfig", kubeconfig, "--secure-port", "0", "--leader-elect=false", "--kube-api-qps", "1000", "--kube-api-burst", "1000", gates}
	start(t, "kube-controller-manager", append(common, "--controllers", controllers, "--horizontal-pod-autoscaler-sync-period", "1s",
		"--pvclaimbinder-sync-period", "2s", "--flex-volume-plugin-dir", filepath.Join(dir, "flex"))...)
	start(t, "kube-scheduler", common...)
	return client
}

// start runs a program until the test ends, and shows its last words if the test fails.
func start(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = output, output
	must(t, cmd.Start())
	t.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), output.Close()
		if text, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("%s:\n%s", program, text[max(0, len(text)-1000):])
		}
	})
}

func freePorts(t *testing.T, n int) (ports []string) {
	for range n {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		defer func() { _ = listener.Close() }() // only at the end, so that the ports differ
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func writeFile(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
