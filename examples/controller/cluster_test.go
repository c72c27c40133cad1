package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// patience bounds each wait. It is far more than any takes, even on a busy machine.
const patience = 3 * time.Minute

// cluster is an etcd and a kube-apiserver on loopback, with no other component.
type cluster struct {
	*kubernetes.Clientset // as an administrator
	custom                dynamic.Interface
	asController          *rest.Config // as the service account of rbac.yaml
}

func startCluster(t *testing.T) *cluster {
	for _, program := range []string{"etcd", "kube-apiserver"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("%s is not on PATH; README.md says how to install it", program)
		}
	}
	dir, ports := t.TempDir(), freePorts(t, 3)
	store, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	start(t, "etcd", exec.Command("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	adminToken, controllerToken := rand.Text(), rand.Text()
	keyFile := writeFile(t, string(keyPEM))
	start(t, "kube-apiserver", exec.Command("kube-apiserver", "--etcd-servers", store, "--cert-dir", dir,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", ports[2],
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24",
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition", "--authorization-mode", "RBAC",
		"--token-auth-file", writeFile(t, adminToken+",admin,1,system:masters\n"+controllerToken+",system:serviceaccount:kube-system:flowsched,2\n"),
		"--service-account-issuer", "https://127.0.0.1", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile))

	as := func(token string) *rest.Config {
		return &rest.Config{
			Host: "https://127.0.0.1:" + ports[2], BearerToken: token, QPS: -1,
			TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(dir, "apiserver.crt")},
		}
	}
	c := &cluster{asController: as(controllerToken)}
	eventually(t, "the API server is ready", func() error {
		// The server writes its certificate as it starts, so this too may fail at first.
		c.Clientset, err = kubernetes.NewForConfig(as(adminToken))
		if err != nil {
			return err
		}
		_, errDefault := c.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceDefault, metav1.GetOptions{})
		_, errSystem := c.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
		return errors.Join(errDefault, errSystem, c.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
	})
	c.custom, err = dynamic.NewForConfig(as(adminToken))
	must(t, err)
	return c
}

// create creates the objects in a YAML stream, waiting for their kinds to be served.
func (c *cluster) create(t *testing.T, text string) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		eventually(t, "the server takes "+object.GetName(), func() error {
			_, err := c.custom.Resource(resource).Namespace(object.GetNamespace()).Create(t.Context(), &object, metav1.CreateOptions{})
			return err
		})
	}
}

// start runs a program until the test ends, and shows its last words if the test fails.
func start(t *testing.T, name string, cmd *exec.Cmd) *os.Process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	cmd.Stdout, cmd.Stderr = output, output
	must(t, cmd.Start())
	t.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), output.Close()
		if text, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("%s (%v):\n%s", name, cmd.ProcessState, text[max(0, len(text)-3000):])
		}
	})
	return cmd.Process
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

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for tries := 1; ; tries++ {
		err := check()
		if err == nil {
			return
		}
		if tries%40 == 0 {
			t.Logf("still waiting until %s: %v", what, err)
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// expect returns an error with the message unless ok.
func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
