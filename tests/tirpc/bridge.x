struct parcel {
	unsigned int head;
	opaque data<>;
	string tail<64>;
};

typedef opaque bare<>;

enum colour { RED = 1, BLUE = -7 };

union choice switch (colour which) {
case RED:
	hyper number;
default:
	string text<>;
};

union maybe switch (bool present) {
case TRUE:
	double value;
case FALSE:
	void;
};

struct node {
	int value;
	node *next;
};

struct point {
	int x;
	int y;
};

struct scalars {
	int i;
	unsigned int u;
	hyper h;
	unsigned hyper uh;
	float f;
	double d;
	bool b;
	colour e;
	char c;
	short s;
	long l;
};

struct everything {
	scalars numbers;
	opaque fixed[5];
	opaque variable<9>;
	string text<>;
	point pair[2];
	point points<3>;
	bool flags<>;
	point *some;
	point *none;
	choice choices<>;
	maybe maybes[2];
	node *chain;
};

program BRIDGE {
	version BRIDGE_V1 {
		parcel ECHO_PARCEL(parcel) = 1;
		bare ECHO_BARE(bare) = 2;
		/* These two do whatever the test says. */
		int RUN(int) = 3;
		int TAKE(bare) = 4;
	} = 1;
} = 0x2fff0001;
