package admission

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"
)

func TestAPodThatNamesAServiceIsWarned(t *testing.T) {
	service := func(namespace, name string) *corev1.Service {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	}
	services := fake.NewClientBuilder().WithObjects(service("ml", "redis"), service("ml", "llm"), service("storage", "minio")).Build()

	// Each case is the fields of a container, and the hosts that it is warned of.
	for container, want := range map[string]string{
		`env: [{name: A, value: "http://mlflow.tools.svc.cluster.local:5000"}]`:   "mlflow.tools.svc.cluster.local",
		`env: [{name: A, value: db-0.db.data.svc}]`:                               "db-0.db.data.svc",
		`env: [{name: A, value: "otel.$(NAMESPACE).svc:4317"}]`:                   "otel.$(NAMESPACE).svc",
		`args: ["--vectors=http://qdrant:6333/"]`:                                 "qdrant",
		`env: [{name: A, value: "postgres://app:hunter2@db/app"}]`:                "db",
		`env: [{name: A, value: "https://minio.storage:9000"}]`:                   "minio.storage",
		`env: [{name: REDIS_HOST, value: redis}]`:                                 "redis",
		`args: [--cache-host, redis]`:                                             "redis",
		`args: ["--brokers=redis:6379,minio.storage:9000"]`:                       "redis minio.storage",
		`command: [sh, -c, 'until wget -q http://llm/health; do sleep 1; done']`:  "llm",
		`args: ["minio.storage.svc.cluster.local:9000"]`:                          "minio.storage.svc.cluster.local",
		`args: ["http://minio.storage.svc.corp.internal"]`:                        "minio.storage",
		`args: ["--to=$(QUEUE_SERVICE_HOST)"]`:                                    "QUEUE_SERVICE_HOST",
		`{env: [{name: A, value: "redis:6379"}], args: ["redis://redis:6379/0"]}`: "redis",

		`args: [--served-model-name, llm, --device, "cuda:10", --host, 0.0.0.0, "llama3:70b"]`:    "",
		`args: ["s3://redis/weights", "gs://bucket", "hf://llm/model", "http://localhost:8000"]`:  "",
		`args: ["https://huggingface.co/api", "https://idx.svc.us-east1.pinecone.io"]`:            "",
		`args: ["https://minio.storage.example.com", "http://10.0.0.1:80", "http://[::1]:80"]`:    "",
		`args: ["https://user:pass@example.com", "http://$(HOST):80", "minio:9000"]`:              "",
		`args: ["postgresql://mlflow:pw@db.abc.rds.amazonaws.com", "redis://redis:a/b@10.0.0.1"]`: "",
		`args: ["https://deadbeef:x-oauth-basic@git.example.com", "sklearn.svc"]`:                 "",
		`args: ["http://aliased:80", "http://own:80"]`:                                            "",
		`{env: [{name: MY_SERVICE_HOST, value: example.com}], args: ["--to=$(MY_SERVICE_HOST)"]}`: "",
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "own"}}
		pod.Spec.HostAliases = []corev1.HostAlias{{Hostnames: []string{"aliased"}}}
		pod.Spec.Containers = make([]corev1.Container, 1)
		if err := yaml.UnmarshalStrict([]byte(container), &pod.Spec.Containers[0]); err != nil {
			t.Fatal(err)
		}

		var parts []string
		for host := range strings.FieldsSeq(want) {
			parts = append(parts, " names "+host+", but the Pod cannot call Services")
		}
		warnings := calledServices(pod, Fleet{Services: NewCluster(services, services).findServices(t.Context(), pod)})
		expectLines(t, container, warnings, parts...)
		if strings.Contains(strings.Join(warnings, ""), "hunter2") {
			t.Errorf("a warning has the password: %s", warnings)
		}
	}
}
