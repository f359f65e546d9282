/* A key-value store. */

typedef string kv_key<255>;
typedef opaque kv_value<>;

struct kv_pair {
	kv_key key;
	kv_value value;
};

union kv_found switch (bool found) {
case TRUE:
	kv_value value;
case FALSE:
	void;
};

program KV {
	version KV_V1 {
		bool KV_PUT(kv_pair) = 1;
		kv_found KV_GET(kv_key) = 2;
	} = 1;
} = 0x20004b56;
